"""WN18's definitions, which WN18RR shares."""

from tfkg.datasets.builders.tables import Files, Tables, build_table, read_member

LICENSE = "The WordNet 3.0 license of Princeton University."
ARCHIVE_FILENAME = "wordnet-mlj12.tar.gz"
MEMBER_PATTERN = "wordnet-mlj12/wordnet-mlj12-{}.txt"
_PARTS_OF_SPEECH = {"NN": "noun", "VB": "verb", "JJ": "adjective", "RB": "adverb"}


def read_side_tables(files: Files) -> Tables:
    """Returns each synset's head lemma as its name, part of speech as its type, and gloss."""
    names, types, glosses = [], [], []
    for line in (
        read_member(files[ARCHIVE_FILENAME], MEMBER_PATTERN.format("definitions"))
        .decode()
        .splitlines()
    ):
        synset, sense, gloss = line.split("\t")
        lemma, part_of_speech, _ = sense.removeprefix("__").rsplit("_", 2)
        names.append((synset, lemma.replace("_", " ")))
        types.append((synset, _PARTS_OF_SPEECH[part_of_speech]))
        glosses.append((synset, gloss.strip()))
    return {
        "entity_names": build_table(names, ("entity", "name")),
        "entity_types": build_table(types, ("entity", "type")),
        "descriptions": build_table(glosses, ("entity", "description")),
    }
