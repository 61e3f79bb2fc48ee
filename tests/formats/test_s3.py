import json

import pytest

from tests.cluster.lab import Lab, why_not
from tests.formats.shards import WRITERS, as_stored, documents

SCRIPT = """
import json, pathlib, s3fs, sys, tokenmill

def ids(path, **options):
    return [doc.ids.tolist() for doc in tokenmill.open(path, **options)["train"]]

root, found = pathlib.Path(sys.argv[1]), {}
s3fs.S3FileSystem().put(f"{root}/", "bucket/", recursive=True)
for format, name in json.loads(sys.argv[2]).items():
    ways = ("", "/", f"/{name}", f"/{name.partition('.')[0]}", "/*")
    found[format] = [ids(f"s3://bucket/{format}{way}") for way in ways]
(root / "mix.txt").write_text("web,{TOKENIZER}/part-0-00000.npy")
mix = {"mix_base": "s3://bucket", "mix_tokenizer": "olmo"}
tokenmill.convert(root / "mix.txt", "s3://bucket/out", format="parquet", **mix)
found["converted"] = [ids("s3://bucket/out"), ids("s3://bucket/out/train-00000.parquet")]
print(json.dumps(found))
"""


def test_every_format_opens_and_converts_on_a_real_s3_server(tmp_path):
    if reason := why_not():
        pytest.skip(reason)
    docs = documents()
    names = {format: write(tmp_path / format, docs).name for format, write in WRITERS.items()}
    with Lab() as lab:
        lab.start_s3()
        found = json.loads(lab.python(SCRIPT, tmp_path, json.dumps(names)))
    expected = {format: [as_stored(format, docs)] * 5 for format in WRITERS}
    assert found == expected | {"converted": [docs, docs]}
