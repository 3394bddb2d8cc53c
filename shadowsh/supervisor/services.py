"""What a supervisor's threads share."""

from typing import NamedTuple

from shadowsh.store.location import Location
from shadowsh.supervisor.addedroots import AddedRoots
from shadowsh.supervisor.cells import Cells
from shadowsh.supervisor.livesettings import LiveSettings
from shadowsh.supervisor.monitor import Monitor
from shadowsh.supervisor.settingchanges import SettingChanges
from shadowsh.supervisor.workspace import Workspace


class Services(NamedTuple):
    location: Location
    live: LiveSettings
    workspace: Workspace
    cells: Cells
    monitor: Monitor
    setting_changes: SettingChanges
    added_roots: AddedRoots
