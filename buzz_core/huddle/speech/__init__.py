"""Speech to text and text to speech, with local models."""

import os

# It reports to Microsoft by default, and reads this only as it is loaded.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
