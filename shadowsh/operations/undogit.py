"""Following again, for an undo, the repositories whose work a discard or a restore dropped."""

from shadowsh.gitrepo.parts import Part
from shadowsh.store.files import equal
from shadowsh.store.history import Operation, State, Step
from shadowsh.view.repositories.record import Record, decode
from shadowsh.view.staging import Staging


def resumable_records(staging: Staging, target: Operation) -> dict[bytes, Record]:
    """The records that a discard or a restore dropped, of repositories that have no new work."""
    if target.kind == "restore":
        later = (each for each in staging.history.after(target.id) if each.state is State.DONE)
        moved = {step.repository for each in later for step in each.details.git if step.moves}
        return {d: record for d, record in decode(target.details.records).items() if d not in moved}
    records = decode(target.details.records if target.kind == "discard" else None)
    repositories = (staging.repositories.at(directory) for directory in records)
    return {
        each.directory: records[each.directory]
        for each in repositories
        if each.is_on_host and not each.record.start and not each.changed_paths(Part.REFS)
    }


def resume_repository(
    staging: Staging, directory: bytes, record: Record, steps: list[Step]
) -> None:
    """Follow a repository again from where it stood before these steps."""
    repositories, own = staging.repositories, {step.path: step.before for step in steps}
    repositories.resume(directory, record, own)
    copies = repositories.at(directory).recorded_ref_files(own.keys() | staging.ledger.changed)
    upper = staging.upper
    for path, entry in copies.items():
        if not equal(path, (upper, entry), (upper, upper.entry(path))):
            repositories.layers.write(path, entry)
