from upcall import signing


def test_secret_key_is_private_and_signatures_are_bound_to_purpose(tmp_path, monkeypatch):
    monkeypatch.setenv("UPCALL_HOME", str(tmp_path / "keys"))
    signature = signing.sign_message(signing.Purpose.MODEL, b"text")
    assert (tmp_path / "keys" / "secret.key").stat().st_mode & 0o077 == 0
    assert signing.has_trusted_signature(signing.Purpose.MODEL, b"text", signature)
    assert not signing.has_trusted_signature(signing.Purpose.COMMAND, b"text", signature)
