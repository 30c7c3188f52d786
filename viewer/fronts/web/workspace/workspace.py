from plotcast.viewer.fronts.web.workspace import Workspace as Workspace  # TRANSITION
