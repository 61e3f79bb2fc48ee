"""Print the seconds that fastokens takes to load, and to encode some files, on one thread."""

import json
import os
import sys
import time

from tokenmill.parallel.process import ENVIRONMENT


def main(tokenizer: str, *files: str) -> None:
    os.environ.update(ENVIRONMENT)
    import fastokens

    began = time.perf_counter()
    engine = fastokens.Tokenizer.from_file(tokenizer)
    loading, encoding = time.perf_counter() - began, 0.0
    for path in files:
        with open(path, "rb") as file:
            while lines := file.readlines(1 << 20):
                texts = [json.loads(line)["text"] for line in lines if line.strip()]
                began = time.perf_counter()
                engine.encode_batch_flat(texts, False, True)
                encoding += time.perf_counter() - began
    print(loading, encoding)


if __name__ == "__main__":
    main(*sys.argv[1:])
