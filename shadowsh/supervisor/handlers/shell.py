"""The verbs by which an interactive shell's client says where each command line starts and ends."""

import os
import time

from shadowsh.changes import describe
from shadowsh.changes.commandlog import Effects
from shadowsh.changes.listing import count_staged
from shadowsh.protocol import verbs
from shadowsh.store.history import Details
from shadowsh.supervisor.commands import hints
from shadowsh.supervisor.conversation import Conversation, handler


def _close_entry(conversation: Conversation, exit_code: int | None) -> None:
    shell, commands, staging = conversation.shell, conversation.commands, conversation.staging
    if running := shell.running:
        shell.running = None
        if exit_code:
            line, read = running.details.command or b"", commands.mask_reads.since(shell.started)
            running.details.blocked += hints.read_masks(line, read, staging.masked_project.masks)
        commands.end(running, exit_code)
        commands.settle()
        shell.unreported.append(running)
    staging.sync()
    shell.unreported += commands.log_unattributed()


@handler
def begin_a_command(conversation: Conversation, request: verbs.BeginLine) -> verbs.LineBegun:
    shell, changes = conversation.shell, conversation.services.setting_changes
    mistake = conversation.services.live.try_refresh()
    changes.take_up(conversation.staging)
    _close_entry(conversation, None)
    notes = [n for n in changes.notes_for_shell(shell.first_settings) if n not in shell.notes_given]
    shell.notes_given.update(notes)
    notes += changes.new_notes(is_for_a_person=True)
    if mistake:
        notes.append(f"{mistake.message}; until it is mended, it allows no host")
    details = Details(time.time(), os.fsencode(request.command))
    details.is_open_to_jail = not conversation.commands.shells_apart
    shell.running = conversation.commands.begin(details)
    conversation.staging.recent_edits.shell_lines.add(shell.running)
    shell.running.meanwhile, shell.started = Effects(), time.monotonic()
    return verbs.LineBegun(count_staged(conversation.staging), notes)


@handler
def end_a_command(conversation: Conversation, request: verbs.EndLine) -> verbs.LineEnded:
    shell, config = conversation.shell, conversation.services.live.config
    _close_entry(conversation, request.exit_code)
    records, shell.unreported = shell.unreported, []
    summary = describe.summarise(conversation.staging, records)
    snapshot = conversation.take_snapshot() if summary["changes"] else 0
    return verbs.LineEnded(summary, snapshot, config.quiet, config.prompt)
