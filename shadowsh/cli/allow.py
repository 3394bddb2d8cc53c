"""shadow allow"""

from argparse import Namespace

from shadowsh.cli.common import location_of
from shadowsh.client.answering import allow_hosts, answer_hosts
from shadowsh.config.hosts import host_of


def main(options: Namespace) -> int:
    location = location_of(options)
    if options.once:
        once = answer_hosts(location, options.hosts, "once")
    else:
        reply = allow_hosts(location, options.hosts)
        once = [question for question in reply.answered if question.wish.method]
        if lasting := [host for host in map(host_of, options.hosts) if host in reply.hosts]:
            print(f"allowed {', '.join(lasting)}, until the session is stopped")
    for question in once:
        print(f"allowed {question.wish}, once")
    return 0
