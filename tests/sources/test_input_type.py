import pytest

import tokenmill
from tests.support import byte_texts


@pytest.mark.parametrize("name", ["corpus.en", "corpus.txt"])
def test_a_named_type_overrides_name_and_content(name, tmp_path):
    lines = ['{"text": "a"}', '{"text": "b"}']
    (tmp_path / name).write_text("\n".join(lines))
    data = tokenmill.pack(tmp_path / name, tmp_path / "out", tokenizer="bytes", input_type="text")
    assert byte_texts(data["train"]) == lines


def test_an_unknown_extension_points_to_the_option(tmp_path):
    (tmp_path / "corpus.en").write_text("Some words.\n")
    with pytest.raises(tokenmill.DataError, match="--input-type text"):
        tokenmill.pack(tmp_path / "corpus.en", tmp_path / "out", tokenizer="bytes")
