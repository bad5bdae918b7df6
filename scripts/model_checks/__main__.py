"""The entry point of scripts/check-models."""

import os
import sys

# Before the libraries load. Threads do not survive a fork, and only the published models may be downloaded.
os.environ.update(OMP_NUM_THREADS="1", TOKENIZERS_PARALLELISM="false", GGML_NO_BACKTRACE="1")
if not any(word.startswith("published-") for word in sys.argv):
    os.environ["HF_HUB_OFFLINE"] = "1"

from .command import main  # noqa: E402

raise SystemExit(main())
