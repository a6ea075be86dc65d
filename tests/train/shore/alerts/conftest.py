import pytest

from tests.support.alert_receivers import create_server_context, start_webhook


@pytest.fixture(scope="session")
def certificate_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("certificates")


@pytest.fixture(scope="session")
def tls_context(certificate_directory):
    return create_server_context(certificate_directory)


@pytest.fixture
def ca_file(certificate_directory, tls_context):
    return str(certificate_directory / "ca.crt")


@pytest.fixture
def webhook():
    with start_webhook() as server:
        yield server
