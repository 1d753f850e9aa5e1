"""The next step of an hourly schedule. Times are in minutes since its creation, which was on the hour."""

import pytest

from slicewright.core.cron.step import advance_cron, dry_run
from slicewright.util.times import stamp
from slicewright.views.cron import read_cron
from slicewright.views.job import read_job
from tests.support.objects import V6E_4X4
from tests.support.snapshots import NOW, cache_of

SNAPSHOT = cache_of(V6E_4X4).snapshot(exact=True)


def at(minute):
    return stamp(NOW + 60 * minute)


def name(minute):
    return f"hourly-{30_000_000 + minute}"


def job(minute, phase="Running", owner="uid", **metadata):
    status = {"phase": phase, "reason": phase, "observedGeneration": 1, "completionTime": at(minute + 1)}
    owners = [{"uid": owner, "controller": True}]
    return read_job({"metadata": {"name": name(minute), "ownerReferences": owners} | metadata, "status": status})


def step_at(minute, jobs=(), status=None, accelerator="v6e-16", rejected="", refused="", **timing):
    template = {"metadata": {"labels": {"team": "a"}}, "spec": {"accelerator": accelerator, "image": "train:v1"}}
    metadata = {"name": "hourly", "namespace": "team", "uid": "uid", "generation": 3, "creationTimestamp": at(0)}
    spec = {"schedule": "@hourly", "jobTemplate": template} | timing
    cron, now = read_cron({"metadata": metadata, "spec": spec, "status": status}), NOW + 60 * minute
    trial = dry_run(cron, SNAPSHOT, now).status
    return advance_cron(cron, jobs, trial, now, rejected=rejected, refused=refused)


def minutes(names):
    return [int(each.removeprefix("hourly-")) - 30_000_000 for each in names]


# The minute and the rest of the situation, then the reason and the ticks of the created and the replaced jobs.
TICKS = {
    "no tick has come": (59, {}, "Scheduled", [], []),
    "a tick creates a job": (60, {}, "Scheduled", [60], []),
    "of missed ticks only the newest counts": (310, {}, "Scheduled", [300], []),
    "a job that the status missed is not repeated": (61, {"jobs": [job(60, "Succeeded")]}, "Scheduled", [], []),
    "nor is one that was deleted": (61, {"status": {"lastScheduleTime": at(60)}}, "Scheduled", [], []),
    "a tick waits for the last job": (120, {"jobs": [job(60)]}, "PreviousJobActive", [], []),
    "and goes ahead when that ends": (130, {"jobs": [job(60, "Failed")]}, "Scheduled", [120], []),
    "an edited job may run again": (120, {"jobs": [job(60, "Failed", generation=2)]}, "PreviousJobActive", [], []),
    "another owner's job does not count": (120, {"jobs": [job(60, owner="other")]}, "Scheduled", [120], []),
    "Allow runs both": (120, {"jobs": [job(60)], "concurrencyPolicy": "Allow"}, "Scheduled", [120], []),
    "Replace deletes the last": (120, {"jobs": [job(60)], "concurrencyPolicy": "Replace"}, "Scheduled", [120], [60]),
    "but not for a job that is refused": (
        120,
        {"jobs": [job(60)], "concurrencyPolicy": "Replace", "refused": "quota"},
        "CreateRefused",
        [],
        [],
    ),
    "a tick at its deadline runs": (61, {"startingDeadlineSeconds": 60}, "Scheduled", [60], []),
    "a later one is skipped": (61, {"startingDeadlineSeconds": 59}, "MissedSchedule", [], []),
    "a suspended schedule creates nothing": (60, {"suspend": True}, "Suspended", [], []),
    "nor does a wrong schedule": (60, {"schedule": "61 * * * *"}, "InvalidSchedule", [], []),
    "nor a template that would fail": (60, {"accelerator": "abacus"}, "InvalidTemplate", [], []),
    "nor one that the API server rejects": (60, {"rejected": "bad label"}, "InvalidTemplate", [], []),
}


@pytest.mark.parametrize(("minute", "situation", "reason", "created", "replaced"), TICKS.values(), ids=list(TICKS))
def test_ticks(minute, situation, reason, created, replaced):
    step = step_at(minute, **situation)
    assert (step.status.reason, minutes([step.create["metadata"]["name"]] if step.create else [])) == (reason, created)
    assert minutes(each.name for each in step.replace) == replaced
    assert step.needs_live_read == bool(created)
    broken = reason.startswith("Invalid")
    assert {each.type: each.status for each in step.status.conditions} == {
        "Ready": str(not broken),
        "Stalled": str(broken),
    }
    assert (step.status.next_schedule_time is None) == (broken or reason == "Suspended")


def test_the_status_already_counts_the_job_that_is_to_be_created():
    step = step_at(65)
    status, metadata = step.status, step.create["metadata"]
    assert (status.active, status.last_schedule_time, status.next_schedule_time) == ([name(60)], at(60), at(120))
    assert (status.message, status.observed_generation) == ("The next run is at 2027-01-15T10:00:00Z.", 3)
    assert metadata["labels"] == {"team": "a", "slicewright.dev/cron": "hourly"}
    assert (metadata["namespace"], metadata["ownerReferences"][0]["uid"]) == ("team", "uid")
    assert step.create["spec"] == {"accelerator": "v6e-16", "image": "train:v1"}


PRUNED = {
    "three successes and one failure stay": ("SFSFSS", {}, [120, 60]),
    "running jobs always stay": ("RSF", {"successfulJobsHistoryLimit": 0, "failedJobsHistoryLimit": 0}, [180, 120]),
}


@pytest.mark.parametrize(("phases", "limits", "pruned"), PRUNED.values(), ids=list(PRUNED))
def test_the_oldest_jobs_are_pruned_and_the_newest_result_is_recorded(phases, limits, pruned):
    names = {"S": "Succeeded", "F": "Failed", "R": "Running"}
    jobs = [job(60 * hour, names[letter]) for hour, letter in enumerate(phases, 1)]
    step = step_at(60 * len(jobs) + 5, jobs, **limits)
    assert minutes(each.name for each in step.prune) == pruned
    assert (step.status.last_result.job, step.status.last_result.phase) == (jobs[-1].name, names[phases[-1]])
    assert step.status.last_successful_time == at(60 * (phases.rindex("S") + 1) + 1)


CANCELLED = {
    "JobDeleted": (70, {"status": {"active": [name(60)], "lastScheduleTime": at(60)}}),
    "Replaced": (120, {"jobs": [job(60)], "concurrencyPolicy": "Replace"}),
}


@pytest.mark.parametrize("reason", CANCELLED)
def test_a_job_that_goes_before_its_end_is_recorded_once_and_after_a_live_read(reason):
    minute, situation = CANCELLED[reason]
    step = step_at(minute, **situation)
    result = step.status.last_result
    assert (result.job, result.phase, result.reason, step.needs_live_read) == (name(60), "Cancelled", reason, True)
    later = step_at(minute + 1, [job(120)] if step.create else [], step.status.dump()).status
    assert (later.last_result, minutes(later.active)) == (result, [120] if step.create else [])


def test_absent_hardware_is_a_warning_and_stops_no_tick():
    step = step_at(60, accelerator="l4-1")
    assert step.create
    assert (step.status.conditions[-1].type, step.status.conditions[-1].reason) == (
        "JobWouldWait",
        "NoMatchingHardware",
    )
