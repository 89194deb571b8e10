import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real recordings, which is not part of the project."""
    folder = os.environ.get("BARNOWL_DATA")
    if not folder:
        pytest.skip("BARNOWL_DATA does not name a folder of real recordings")
    return Path(folder)


@pytest.fixture(scope="session")
def head_file(tmp_path_factory):
    from heads import write_sofa

    return write_sofa(tmp_path_factory.mktemp("head") / "my head.sofa")


@pytest.fixture(scope="session")
def head(head_file):
    import barnowl

    return barnowl.load_array(head_file)
