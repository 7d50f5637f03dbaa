"""python -m benchmarks [SECTION ...] prints the tables of docs/performance.md."""

import os
import platform
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from benchmarks import peers, scaling

SECTIONS = {section.__name__: section for section in peers.SECTIONS + scaling.SECTIONS}
PACKAGES = ["cassetter", "vcrpy", "pytest-recording", "llmock", "syrupy", "pytest", "msgspec"]
PACKAGES += ["httpx2", "openai", "anthropic", "google-genai", "botocore", "ollama", "cohere"]

if unknown := set(sys.argv[1:]) - set(SECTIONS):
    sys.exit(f"unknown section {', '.join(unknown)}; there are: {', '.join(SECTIONS)}")
print(f"Python {platform.python_version()}, {platform.system()} {platform.machine()},", end=" ")
print(f"{os.cpu_count()} cores;", ", ".join(f"{name} {version(name)}" for name in PACKAGES))
for name in sys.argv[1:] or SECTIONS:
    with tempfile.TemporaryDirectory() as folder:
        SECTIONS[name](Path(folder))
