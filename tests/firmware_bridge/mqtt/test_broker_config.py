import traceback

import pytest

from upcall.errors import UpcallError
from upcall_bridge.mqtt.broker_config import load_broker_config


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("broker.invalid", "mqtts://broker.invalid:8883"),
        (" MQTTS://Broker.invalid:9/ ", "mqtts://broker.invalid:9"),
        ("mqtt://user:secret@[::1]", "mqtt://[::1]:1883"),
    ],
)
def test_url_defaults_to_tls_and_is_printed_without_credentials(url, expected):
    config = load_broker_config(url)
    assert str(config) == expected
    assert "secret" not in repr(config)


@pytest.mark.parametrize(
    "template",
    ["http://user:{}@host", "user:{}/1@host", "user:{}#1@host", "user:{}", "user:{}@", "u:{}@a..b"],
)
def test_invalid_url_is_refused_without_quoting_password(template):
    url = template.format("secret")
    with pytest.raises(UpcallError, match="URL must be") as caught:
        load_broker_config(url)
    assert "secret" not in "".join(traceback.format_exception(caught.value))


def test_password_precedence_is_file_then_url_then_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("UPCALL_MQTT_PASSWORD", "environment")
    path = tmp_path / "password.txt"
    path.write_bytes("\ufeffin file \r\n\r\n".encode())
    assert load_broker_config("mqtt://u:a%2Fb@host", password_file=path).password == "in file "
    assert load_broker_config("mqtt://u:a%2Fb@host").password == "a/b"
    assert load_broker_config("mqtt://u@host").password == "environment"


@pytest.mark.parametrize(
    ("url", "option", "cause"),
    [
        ("mqtt://host", "ca_file", "need TLS"),
        ("host", "ca_file", "must be a CA certificate"),
        ("host", "cert_file", "unencrypted key"),
        ("host", "key_file", "needs its certificate"),
        ("host", "password_file", "must have one line"),
    ],
)
def test_unusable_file_is_refused(tmp_path, url, option, cause):
    (tmp_path / "file").write_text("two\nlines\n")
    with pytest.raises(UpcallError, match=cause):
        load_broker_config(url, **{option: tmp_path / "file"})
