"""The vectors that approximate search is measured on. Two need Debian packages, which errors name."""

import gzip
import re
from pathlib import Path

import numpy as np

_PICTURES = Path("/usr/share/datasets/fashion-mnist")
_DICTIONARY = Path("/usr/share/dictd/gcide.dict.dz")


def fashion_mnist() -> np.ndarray:
    """All 70,000 pictures, of 784 pixels each."""
    files = [_PICTURES / f"{part}-images-idx3-ubyte.gz" for part in ("train", "t10k")]
    pixels = b"".join(_unpacked(file, "dataset-fashion-mnist")[16:] for file in files)
    return np.frombuffer(pixels, np.uint8).reshape(-1, 784).astype(np.float32)


def definitions(count: int) -> list[str]:
    """Distinct sentences and clauses of 5 to 24 words, drawn from Webster's dictionary of 1913."""
    text = _unpacked(_DICTIONARY, "dict-gcide").decode(errors="ignore")
    text = re.sub(r"(?m)^\S.*$|\[[^\]]*\]|--[A-Z].*", ".", text)  # headwords, sources and authors
    sentences = (" ".join(each.split()) for each in re.sub("[{}]", "", text).replace(";", ".").split("."))
    usable = sorted({each for each in sentences if re.fullmatch(r"[\w,'-]+( [\w,'()-]+){4,23}", each)})
    return [usable[at] for at in np.random.default_rng(0).choice(len(usable), count, replace=False)]


def minilm(folder: Path, count: int = 200_000) -> np.ndarray:
    """The definitions' embeddings, of 384 numbers each. They take minutes, so they are kept."""
    if not (file := folder / f"minilm-{count}.npy").exists():
        from sentence_transformers import SentenceTransformer

        model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
        texts = definitions(count)
        order = np.argsort([len(tokens) for tokens in model.tokenizer(texts)["input_ids"]], kind="stable")
        vectors = np.empty((count, 384), np.float32)
        for rows in np.array_split(order, max(1, count // 64)):  # equal lengths need no padding
            vectors[rows] = model.encode([texts[row] for row in rows], batch_size=128)
        np.save(file, vectors)
    return np.load(file)


def clustered(count: int, length: int = 128) -> np.ndarray:
    """1,000 overlapping clusters of unequal size, each spread along 24 directions of its own, with noise."""
    rng, vectors = np.random.default_rng(0), np.empty((count, length), np.float32)
    shares = rng.lognormal(size=1000)
    ends = np.cumsum(shares / shares.sum() * count).astype(int)[:-1]
    for rows in np.split(np.random.default_rng(1).permutation(count), ends):
        center, axes = rng.standard_normal(length), rng.standard_normal((24, length), np.float32) / 24**0.5
        own = rng.spawn(1)[0]
        spread = own.standard_normal((len(rows), 24), np.float32) @ axes
        vectors[rows] = center * 0.7 + spread + 0.3 * own.standard_normal((len(rows), length), np.float32)
    return vectors


def _unpacked(file: Path, package: str) -> bytes:
    if not file.exists():
        raise SystemExit(f"{file} is missing. Install it: apt install {package}")
    return gzip.decompress(file.read_bytes())
