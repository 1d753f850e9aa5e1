"""Faults that a release once had, each as a change of the source that brings it back."""

import inspect
import textwrap
from typing import NamedTuple

from slicewright.api import spec
from slicewright.core.job import accounting, attempt, context, edits, failures, gang, runs
from slicewright.core.workload import jobset
from slicewright.views import pod_ends, pods


class Mutant(NamedTuple):
    faults: list[str]
    symptom: str
    changes: list[tuple]  # a function, a piece of its source, and what replaces that


def mutate(function, old, new):
    source = textwrap.dedent(inspect.getsource(function))
    assert old in source, f"{function.__name__} no longer holds: {old}"
    scope = {}
    exec(source.replace(old, new), function.__globals__, scope)
    changed = scope[function.__name__]
    return getattr(changed, "fget", changed).__code__


FALSE_SUCCESS, FALSE_BLAME, HANG = "false Succeeded", "false blame", "never ends"
FINISHED_AGAIN, CRASHED_AGAIN = "second run of finished work", "second run of a crashed job"
MUTANTS = {
    "a disruption counts only on a live pod": Mutant(
        ["reclaim_spot"],
        FALSE_SUCCESS,
        [(pod_ends.read_ending, "if holds(found, name)", "if holds(found, name) and phase == 'Running'")],
    ),
    "a completed JobSet is believed": Mutant(
        ["drain"],
        FALSE_SUCCESS,
        [
            (
                gang.read_gang,
                "old = []",
                "old = []; jobset.result == 'Completed' and finished.update(worker_ranks(spec))",
            )
        ],
    ),
    "a deletion is excused once a pod has succeeded": Mutant(
        ["delete"],
        FALSE_SUCCESS,
        [(gang.read_gang, "if pod.finished and", "if (pod.finished or (finished and pod.phase == 'Succeeded')) and")],
    ),
    "a JobSet with finished ranks is used again": Mutant(
        ["preempt"],
        HANG,
        [
            (attempt.AttemptTracker._evictions, "not (finished_before and bookkeeping.finished)", "True"),
            (attempt.AttemptTracker._ends, "gang.has_leftovers", "False"),
        ],
    ),
    "children are found by uid alone": Mutant(
        ["restore_from_backup"],
        "overlap",
        [(context.JobContext.has_predecessor.fget, "children = self.children", "return False")],
    ),
    "a restored job forgets that it ended": Mutant(
        ["restore_from_backup"], FINISHED_AGAIN, [(accounting.account, "job.ended", "''")]
    ),
    "a JobSet that went unseen never started": Mutant(
        ["delete_the_jobset"], FINISHED_AGAIN, [(accounting._without_jobset, "elif last:", "elif True:")]
    ),
    "a suspension erases a crash": Mutant(
        ["crash"],
        CRASHED_AGAIN,
        [
            (edits._give_up_attempt, "not cause.disruption", "False"),
            (accounting._reconsider, "last.reason == Reason.SUSPENDED", "False"),
        ],
    ),
    "a crashed pod is lost with its idle node": Mutant(
        ["crash"], CRASHED_AGAIN, [(failures._went_with_node, "pod.end != End.CRASHED", "True")]
    ),
    "an edit forgets the run that ended": Mutant(
        ["mistype_and_revert"], FINISHED_AGAIN, [(runs._same_run, "read_summary(job.name, previous)", "None")]
    ),
    "the spelling is hashed": Mutant(
        ["respell"], FINISHED_AGAIN, [(spec.JobSpec.versions, "respelled(self.dump())", "self.dump()")]
    ),
    "another recipe's hash is an edit": Mutant(
        ["change_the_hash_recipe"], FINISHED_AGAIN, [(runs.refresh_fingerprints, "== job.generation", "== -1")]
    ),
    "Kueue's mark is ignored": Mutant(
        ["kueue_fails_a_pod"],
        FALSE_BLAME,
        [
            (pod_ends.read_ending, "in _MARKS", "in _MARKS[:1]"),
            (jobset._replicated_job, "in _DISRUPTIONS", "in _DISRUPTIONS[:1]"),
        ],
    ),
    "a rejection for disk pressure is a crash": Mutant(
        ["reject"], FALSE_BLAME, [(pod_ends._node_fault, "return NodeFault.REJECTION", "return None")]
    ),
    "a reboot is a crash": Mutant(["reboot"], FALSE_BLAME, [(pod_ends._node_fault, "lost in LOST", "False")]),
    "a deletion that nobody watched is no cause": Mutant(
        ["delete"], FALSE_BLAME, [(failures.Evidence._crash_or_earlier_stop, "not (unordered or missing)", "True")]
    ),
    "an eviction cannot be called off": Mutant(
        ["call_off_an_eviction"], "needless restart", [(pods.Pod.only_marked.fget, "self.live and", "False and")]
    ),
}
