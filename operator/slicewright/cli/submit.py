"""`slicewright submit`."""

from typing import TYPE_CHECKING, Any

import click

from slicewright.cli import flags, terminal
from slicewright.cli.common import Duration, Problem, cluster_options, invocation, load_client, output_option, run
from slicewright.cli.wait import wait_for_jobs

if TYPE_CHECKING:
    from slicewright.client import AsyncClient


@click.command(short_help="Run a job, from flags or from a file.", options_metavar="[OPTIONS]")
@flags.job_flags
@click.option("--nodes", "--num-nodes", "nodes", type=int, metavar="N", help="GPU or CPU hosts.")
@click.option("--replace", is_flag=True, help="Delete the job that has this name, and run again.")
@click.option("--wait", is_flag=True, help="Stay until the job ends, and exit as `wait` does.")
@click.option("--follow", is_flag=True, help="The same, and show its log.")
@click.option("--timeout", type=Duration(), metavar="TIME", help="Stop waiting after this long. The job goes on.")
@click.option("--dry-run", is_flag=True, help="Print the job and create nothing. Needs no cluster.")
@output_option("name")
@cluster_options
def submit(
    replace: bool, wait: bool, follow: bool, timeout: int | None, dry_run: bool, output: str | None, **described: Any
) -> None:
    """Run a job. The same job twice is one job, and a different one with its name is refused.

    \b
      slicewright submit train -a v6e-16 --image IMAGE -- python train.py
      slicewright submit train -a v6e-16 --image IMAGE --source . --follow -- python train.py
      slicewright submit -f job.yaml --wait
    """
    load_client()
    from slicewright.api.source import shipped
    from slicewright.cli.files import in_namespace
    from slicewright.client import stored_source, submission
    from slicewright.client.manifest import find_refusal

    wanted = flags.manifests(described)
    if follow and len(wanted) > 1:
        raise click.UsageError("--follow shows one job. For several, use --wait.")
    if timeout is not None and not (wait or follow):
        raise click.UsageError("--timeout is for --wait and --follow. To limit the job itself, use --time-limit.")
    if dry_run:
        if fault := next(filter(None, (find_refusal(job) for job, _ in wanted)), None):
            raise Problem(fault.message)
        if any(shipped(job["spec"].get("podTemplate") or {}) for job, source in wanted if not source):
            click.echo("This output does not hold the job's code, and kubectl copies none. Add --source.", err=True)
        _print([each for job, source in wanted for each in (source, job) if each], output or "yaml")
        return

    async def work(client: AsyncClient) -> None:
        session, namespace = await client.connect()
        placed = [(in_namespace(job, namespace), source and in_namespace(source, namespace)) for job, source in wanted]
        # All code is read first, since replacing one job may delete what another names.
        ready = [await stored_source.with_own_code(session, job, source) for job, source in placed]
        # When there are several jobs, none is created unless all of them can be.
        for manifest, source in ready if len(ready) > 1 else ():
            await submission.dry_run(session, manifest, source, replace=replace)
        jobs = []
        for manifest, source in ready:
            job, new = await submission.submit(session, manifest, source, replace=replace)
            jobs.append(job)
            again = " To run it again, add --replace." if job.done else ""
            news = f"Submitted {job.name}." if new else f"{job.name} exists, unchanged, and is {job.phase}.{again}"
            hint = f" To watch it: {invocation('logs', job.name)} -f" if new and len(ready) == 1 else ""
            click.echo(news + ("" if wait or follow else hint), err=bool(output or follow))
        if output:
            _print([job.raw for job in jobs], output)
        if wait or follow:
            await wait_for_jobs(client, [(job.namespace, job.name) for job in jobs], timeout, follow=follow)

    run(work)


def _print(objects: list[dict[str, Any]], output: str) -> None:
    if output == "name":
        click.echo("\n".join(each["metadata"]["name"] for each in objects if "spec" in each))
    elif output == "yaml":
        terminal.dump(output, *objects)
    else:
        terminal.dump_objects(output, objects, single=len(objects) == 1)
