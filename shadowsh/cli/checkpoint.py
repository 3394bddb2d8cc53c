"""shadow checkpoint"""

from argparse import Namespace

from shadowsh.cli.common import location_of, print_json
from shadowsh.client.control import ask
from shadowsh.client.states import make_checkpoint, remove_checkpoint
from shadowsh.protocol import verbs
from shadowsh.terminal.states import checkpoint_lines, checkpoint_made
from shadowsh.text.quoting import quote


def main(options: Namespace) -> int:
    if [options.name is not None, options.list, options.remove is not None].count(True) != 1:
        options.parser.error("give a NAME, --list or --remove NAME")
    location = location_of(options)
    fields: dict[str, object]
    if options.name is not None:
        made = make_checkpoint(location, options.name)
        fields, text = {"checkpoint": made.checkpoint}, checkpoint_made(made)
    elif options.list:
        found = ask(location, verbs.ListCheckpoints()).checkpoints
        fields, text = {"checkpoints": found}, "".join(checkpoint_lines(found))
    else:
        remove_checkpoint(location, options.remove)
        fields, text = {}, f"removed the checkpoint {quote(options.remove)}\n"
    if options.json:
        print_json(location, **fields)
    else:
        print(text, end="")
    return 0
