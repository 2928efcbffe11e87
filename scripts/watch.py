"""Push a sentence through a stream word by word, and show what each word releases."""

import argparse

from mmsimt import Translator


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sentence")
    parser.add_argument("--model", default="multi30k-en-de")
    arguments = parser.parse_args()
    words = arguments.sentence.split()
    stream = Translator.load(arguments.model).stream()
    print(f"\n{'read':<12}written by {arguments.model}")
    for number, word in enumerate(words, 1):
        print(f"{word:<12}{' '.join(stream.push(word, final=number == len(words)))}".rstrip())


if __name__ == "__main__":
    main()
