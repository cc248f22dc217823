"""One blinker signal per event. The task sends it, once the event is stored."""

from blinker import Namespace

_namespace = Namespace()

status_change = _namespace.signal("status_change")
output_available = _namespace.signal("output_available")
failure_occurred = _namespace.signal("failure_occurred")
verification_complete = _namespace.signal("verification_complete")
intervention_requested = _namespace.signal("intervention_requested")
intervention_resolved = _namespace.signal("intervention_resolved")
progress = _namespace.signal("progress")
chunk = _namespace.signal("chunk")

BY_EVENT = dict(_namespace)
