from semsearch.training.report.card import short_name


def test_a_card_tells_files_apart_and_shows_no_more_of_their_paths(tmp_path):
    names = [str(tmp_path / own) for own in ("de/train.csv", "fr/train.csv", "fr/dev.csv")]
    assert [short_name(name, names) for name in names] == ["de/train.csv", "fr/train.csv", "dev.csv"]
