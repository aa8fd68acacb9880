"""Runs each named benchmark in its own process. The default is all except `soak`."""

import subprocess
import sys
from pathlib import Path

BENCHMARK_DIRECTORY = Path(__file__).parent
TOPICS = sorted(
    path.stem
    for path in BENCHMARK_DIRECTORY.glob("[a-z]*.py")
    if "\ndef main(" in path.read_text("utf-8")
)

selected_topics = sys.argv[1:] or [topic for topic in TOPICS if topic != "soak"]
if unknown_topics := set(selected_topics) - set(TOPICS):
    sys.exit(f"Unknown benchmark: {', '.join(unknown_topics)}. Choose from: {', '.join(TOPICS)}.")
failed_topics = []
for topic in selected_topics:
    print(f"\n## {topic}", flush=True)
    command = [sys.executable, "-m", f"benchmarks.{topic}"]
    if subprocess.call(command, cwd=BENCHMARK_DIRECTORY.parent):
        failed_topics.append(topic)
sys.exit(f"Failed: {', '.join(failed_topics)}" if failed_topics else 0)
