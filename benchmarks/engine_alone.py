"""Print the seconds that the engine takes to load, and to encode some files, on one thread."""

import json
import sys
import time

from tokenmill.parallel.process import become_worker


def main(name: str, *files: str) -> None:
    become_worker()
    from tokenmill.core.texts import Utf8
    from tokenmill.tokenizer import load_tokenizer
    from tokenmill.tokenizer.engines import fast_engines

    began, tokenizer = time.perf_counter(), load_tokenizer(name)
    encode = fast_engines(tokenizer, 1e9, allow_special=False)[0].load(tokenizer, False)
    loading, encoding = time.perf_counter() - began, 0.0
    for path in files:
        with open(path, "rb") as file:
            while lines := file.readlines(1 << 20):
                texts = Utf8.of(json.loads(line)["text"] for line in lines if line.strip())
                began = time.perf_counter()
                encode(texts)
                encoding += time.perf_counter() - began
    print(loading, encoding)


if __name__ == "__main__":
    main(*sys.argv[1:])
