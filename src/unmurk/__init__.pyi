from .detection.detections import Detections as Detections
from .detection.detector import Detector as Detector
from .detection.detector import detect as detect
from .detection.drawing import draw as draw
from .detection.events import Event as Event
from .detection.tracking import Tracker as Tracker
from .errors import UnmurkError as UnmurkError
from .errors import UsageError as UsageError
from .frame import Result as Result
from .pipeline.api import detect_events as detect_events
from .pipeline.api import detect_files as detect_files
from .pipeline.api import detect_frames as detect_frames
from .pipeline.api import restore_files as restore_files
from .pipeline.api import restore_frames as restore_frames
from .restoration.condition import Condition as Condition
from .restoration.condition import assess as assess
from .restoration.restorer import Restorer as Restorer
from .restoration.restorer import restore as restore
from .sinks.outcome import Outcome as Outcome

__version__: str
