"""The entry point of scripts/check-models."""

import os

# Before the libraries load. Threads do not survive a fork, and nothing here may be downloaded.
os.environ.update(OMP_NUM_THREADS="1", TOKENIZERS_PARALLELISM="false", HF_HUB_OFFLINE="1", GGML_NO_BACKTRACE="1")

from .command import main  # noqa: E402

raise SystemExit(main())
