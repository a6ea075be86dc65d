import csv
import io


def parse_csv(text):
    """Return the rows of CSV `text` as dictionaries."""
    return list(csv.DictReader(io.StringIO(text)))
