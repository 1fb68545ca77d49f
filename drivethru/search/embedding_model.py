"""The embedding model. It is fetched and loaded on first need, in the background, and nobody waits for it."""

import hashlib
import logging
import math
import os
import threading
import time
from pathlib import Path
from typing import Any

import numpy as np
from django.conf import settings
from numpy.typing import NDArray

from marketplace.lib.http import outbound

log = logging.getLogger(__name__)

_WEIGHTS, _TOKENIZER = "onnx/model.onnx", "tokenizer.json"
_MOST_TOKENS = 256
_RETRY_SECONDS = 600


class Model:
    def __init__(self, weights: Path, tokenizer: Path) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # It reports to its maker as it is imported, unless this is set.
        import onnxruntime
        import tokenizers

        onnxruntime.disable_telemetry_events()  # On Windows, only this does it.
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.enable_cpu_mem_arena = 1, False
        self._session = onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])
        self._tokenizer = tokenizers.Tokenizer.from_file(tokenizer).compile()
        with weights.open("rb") as file:
            self.key = hashlib.file_digest(file, "sha256").hexdigest()[:16]
            """Vectors are stored under this, since those of other weights cannot be compared with them."""

    def embed(self, text: str) -> NDArray[np.float16]:
        """The mean of its tokens' vectors, scaled to a length of one."""
        ids = self._tokenizer.encode(text.encode(errors="replace").decode(), padding=None, truncation=None).ids
        tokens = np.array([ids[: min(len(ids), _MOST_TOKENS) - 1] + ids[-1:]], np.int64)  # The last is its end mark.
        given = {"input_ids": tokens, "attention_mask": np.ones_like(tokens), "token_type_ids": np.zeros_like(tokens)}
        outputs = self._session.run(None, {each.name: given[each.name] for each in self._session.get_inputs()})
        mean = outputs[0][0].mean(axis=0)
        return np.asarray(mean / np.linalg.norm(mean), np.float16)


_model: Model | None = None
_next_try = 0.0
_has_failed = False
_starting = threading.Lock()


def model() -> Model | None:
    """The embedding model, or None while it is loading or if the setting turns it off."""
    global _next_try
    with _starting:
        if settings.SEARCH_MODEL and _model is None and time.monotonic() >= _next_try:
            _next_try = math.inf
            threading.Thread(target=_load, name="search-model", daemon=True).start()
    return _model


def is_loading() -> bool:
    return bool(settings.SEARCH_MODEL) and model() is None and not _has_failed


def _load() -> None:
    global _model, _next_try, _has_failed
    try:
        loaded = Model(*_files(settings.SEARCH_MODEL))
        loaded.embed("A model that cannot do this is of no use.")
        _model = loaded
    except Exception as error:
        if not _has_failed:
            words = (
                "The search model %s cannot be loaded, so searches go by words alone. See DRIVETHRU_SEARCH_MODEL. %s"
            )
            log.warning(words, settings.SEARCH_MODEL, str(error).partition("\n")[0][:300])
        _has_failed, _next_try = True, time.monotonic() + _RETRY_SECONDS


def _files(name: str) -> tuple[Path, Path]:
    if (folder := Path(name).expanduser()).is_dir():
        return folder / (_WEIGHTS if (folder / _WEIGHTS).exists() else "model.onnx"), folder / _TOKENIZER
    return _fetched(name, _WEIGHTS), _fetched(name, _TOKENIZER)


def _fetched(name: str, file: str) -> Path:
    import huggingface_hub
    from huggingface_hub.utils.tqdm import disable_progress_bars

    name, _, revision = name.partition("@")
    if isinstance(kept := huggingface_hub.try_to_load_from_cache(name, file, revision=revision or None), str):
        return Path(kept)
    if not _has_failed:
        log.warning("Downloading %s of the search model %s from Hugging Face.", file, name)
    disable_progress_bars()
    if settings.OUTBOUND_PROXY or settings.OUTBOUND_CA_FILE:
        huggingface_hub.constants.HF_HUB_DISABLE_XET = True  # That way of downloading has a client of its own.
        huggingface_hub.set_client_factory(_client_for_hub)
    return Path(huggingface_hub.hf_hub_download(name, file, revision=revision or None))


def _client_for_hub() -> Any:
    import httpx2
    from huggingface_hub.utils._http import hf_request_event_hook

    way_out: dict[str, Any] = {"verify": outbound.tls_context(), "proxy": settings.OUTBOUND_PROXY or None}
    return httpx2.Client(
        **way_out, event_hooks={"request": [hf_request_event_hook]}, follow_redirects=True, timeout=None
    )
