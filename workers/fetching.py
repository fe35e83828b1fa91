"""Have the cluster fetch a job's git commit, pin it, and settle what the form could not know without its files."""

import dataclasses

from django.conf import settings
from django.core.exceptions import ValidationError

from gpuportal.runner.datasets import obstacle
from gpuportal.schedulers.checkouts import Checkout, Listing
from gpuportal.schedulers.errors import Refused
from jobs import units
from jobs.intake import code, entries, forecasting, receiving, spanning
from jobs.intake.code import Code
from jobs.intake.git import Repository
from jobs.intake.uploads import Upload
from jobs.models import Event, Input, Job, Submission
from jobs.secrets import vault
from jobs.transitions import record
from workers import submitting
from workers.link import Link

MOST_SOURCES = 300  # that are read for the forecast


def deliver(link: Link, submission: Submission) -> bool:
    """Returns whether the job can go on."""
    if not submission.job.git:
        return True
    checkout = Checkout(link.transport, submission.folder, link.address.setup, settings.GIT_SECONDS)
    try:
        with checkout.removed_afterwards():
            if _fetch(link, submission, checkout) and not submission.automatic:
                _settle(link, submission, checkout)
    except (Refused, vault.Unavailable) as error:
        submitting.give_up(link, submission, str(error))
    except ValidationError as error:
        submitting.give_up(link, submission, " ".join(error.messages))
    return not submission.closed


def _fetch(link: Link, submission: Submission, checkout: Checkout) -> bool:
    with link.changing(submission) as job:
        if submission.closed:
            return False
        job.reason = "The login node is fetching its code."
    repository = Repository(**job.git)
    if checkout.reuse(repository.commit):
        return True
    wanted = dataclasses.replace(repository, commit=repository.commit or _commit_of_sweep(job))
    commit = checkout.fetch(wanted.source, _token(job, repository))
    with link.changing(submission) as job:
        if submission.closed:  # a resume may have named another commit meanwhile
            return False
        if wanted.commit or _commit_of_sweep(job) in ("", commit):
            job.git = dataclasses.replace(repository, commit=commit).record()
            named = f" ({repository.ref or 'the default branch'})" if repository.ref != commit else ""
            record(job, Event.Kind.REQUEST, f"Fetched commit {commit[:12]}{named} on {job.cluster}.")
            job.code_hash = code.digest(dict(job.inputs.filter(unpacked=False).values_list("name", "blob")), commit)
            return True
    return _fetch(link, submission, checkout)  # another job of the sweep was first, and the branch moved in between


def _commit_of_sweep(job: Job) -> str:
    """A sweep's jobs all run the commit that was fetched first, wherever their branch has moved since."""
    if not job.sweep_id:
        return ""
    alike = Job.objects.filter(sweep=job.sweep_id, git__url=job.git["url"], git__ref=job.git["ref"])
    first = alike.exclude(git__commit="").order_by("pk").values_list("git", flat=True).first()
    return str(first["commit"]) if first else ""


def _token(job: Job, repository: Repository) -> str:
    token = vault.read(job.owner_id, [repository.secret])[repository.secret] if repository.secret else ""
    if "\n" in token:
        raise Refused(f"The secret {repository.secret} has several lines, so it is no token. Choose another.")
    return token


def _settle(link: Link, submission: Submission, checkout: Checkout) -> None:
    listing, job = checkout.listing(), submission.job
    for dataset in job.datasets:
        if in_the_way := obstacle(dataset["place"], listing.sizes):
            raise Refused(
                f"The dataset “{dataset['name']}” cannot be at {dataset['place']}, since the commit has {in_the_way}. "
                "Give the dataset another place."
            )
    uploads = [Upload(row.name, row.blob.size, row.blob) for row in job.inputs.filter(unpacked=False)]
    found, made = _read(checkout, listing, uploads, job.git["entry"])
    forecast = found.forecast().event_fields()
    warnings = [*found.warnings, *spanning.warnings(found, job.nodes)]
    warnings += _warnings(job, listing, {file.name for file in uploads})
    blobs = {file.name: file.store() for file in made}
    with link.changing(submission) as job:
        if submission.closed:
            return
        job.entry, job.command, job.is_shell = found.entry.text, list(found.entry.command), found.is_shell
        job.forecast, job.warnings = forecast, list(dict.fromkeys([*job.warnings, *warnings]))
        job.inputs.filter(unpacked=True).delete()
        Input.objects.bulk_create(Input(job=job, name=name, blob=blob, unpacked=True) for name, blob in blobs.items())


def _read(checkout: Checkout, listing: Listing, uploads: list[Upload], entry: str) -> tuple[Code, list[Upload]]:
    """The code as far as a forecast needs it, and the script if it is not the commit's as it stands."""
    files = {file.name: file for file in uploads}
    warnings = code.replacements(listing.sizes, uploads)
    chosen = entries.choose(entry, {*listing.sizes, *files})
    warnings += entries.missing(chosen, {*listing.sizes, *files})
    made = []
    if not chosen.command:
        name, given = chosen.text, files.get(chosen.text)
        if name in listing.pointers and not given:
            raise Refused(f"The entry point “{name}” is kept in Git LFS, and the login node has no git-lfs.")
        data = given.read() if given else checkout.read([name], receiving.most_bytes(name) + 1).get(name)
        if data is None:
            raise Refused(f"The entry point “{name}” is a link that leads out of the repository. Run it by a command.")
        script, about_it = code.of_entry(Upload.of(name, data))
        made = [script] if script.name != name or (not given and script.read() != data) else []
        files, chosen = {script.name: script} | files | {script.name: script}, entries.Entry(script.name)
        warnings += about_it
    sources = forecasting.worth_reading({name: size for name, size in listing.sizes.items() if name not in files})
    wanted = sorted(sources, key=lambda name: (name not in chosen.command, name.count("/")))[:MOST_SOURCES]
    files |= {name: Upload.of(name, data) for name, data in checkout.read(wanted, forecasting.LARGEST_FILE).items()}
    return Code(list(files.values()), chosen, warnings=warnings), made


def _warnings(job: Job, listing: Listing, uploaded: set[str]) -> list[str]:
    found = []
    if pointers := [name for name in listing.pointers if name not in uploaded]:
        others = f" and {len(pointers) - 1:,} more" if len(pointers) > 1 else ""
        found.append(
            f"The job has only a Git LFS pointer in place of “{pointers[0]}”{others}. If the script needs the "
            "content, install git-lfs on the login node and run the job again, or give it as a dataset."
        )
    if not job.cluster.shares_files and 2 * listing.size > job.disk_mb << 20:
        found.append(f"The commit alone needs {units.size(2 * listing.size)} of disk on the node. Ask for more.")
    return found
