import pytest

from tests.support.shore import log_in, read_token
from upcall.errors import UpcallError
from upcall_train.shore.access import get_login_name
from upcall_train.shore.application import open_service
from upcall_train.shore.credentials import Logins

HTML = {"Accept": "text/html"}


def register_name_page(service):
    service.app.add_url_rule("/name", view_func=get_login_name, methods=["GET", "POST"])


@pytest.fixture
def service(tmp_path):
    with open_service(tmp_path / "store", [register_name_page]) as service:
        yield service


def post_login(service, path="/login", password=None, **options):
    password = password or (service.directory / "admin.password").read_text()
    form = {"name": "admin", "password": password}
    return service.app.test_client().post(path, data=form, **options)


def test_every_route_of_the_full_service_needs_a_login(tmp_path):
    with open_service(tmp_path) as service:
        client, urls = service.app.test_client(), service.app.url_map.bind("localhost")
        for rule in service.app.url_map.iter_rules():
            if rule.endpoint not in ("ingest", "log_in", "static"):
                method = "POST" if "POST" in rule.methods else "GET"
                path = urls.build(rule.endpoint, dict.fromkeys(rule.arguments, 1), method)
                assert client.open(path, method=method).status_code == 401, path


def test_browser_returns_to_the_requested_page(service):
    location = service.app.test_client().get("/name?day=1", headers=HTML).location
    assert post_login(service, location).location == "/name?day=1"


@pytest.mark.parametrize("target", ["//other.invalid", "/\\other.invalid", "https://other.invalid"])
def test_login_never_redirects_to_another_site(service, target):
    assert post_login(service, query_string={"next": target}).location == "/"


def test_secrets_are_private_and_survive_a_restart(tmp_path):
    names = "ingest.token", "admin.password", "cookie.key", "logins.json"
    contents = []
    for _ in range(2):
        with open_service(tmp_path, features=()):
            contents.append([(tmp_path / name).read_text() for name in names])
    assert contents[0] == contents[1]
    assert {(tmp_path / name).stat().st_mode & 0o777 for name in names} == {0o600}


def test_empty_token_file_is_refused(tmp_path):
    (tmp_path / "ingest.token").write_text("\n")
    with pytest.raises(UpcallError, match="at least 20"), open_service(tmp_path, features=()):
        pass


def test_ingest_token_is_not_a_password(service):
    response = post_login(service, password=(token := read_token(service.directory)))
    assert response.status_code == 401
    assert token not in response.text


def test_cookie_flags_and_headers(service):
    response = post_login(service, base_url="https://localhost")
    assert {"Secure", "HttpOnly", "SameSite=Lax"} <= set(response.headers["Set-Cookie"].split("; "))
    assert "frame-ancestors 'none'" in response.headers["Content-Security-Policy"]
    assert response.headers["Cache-Control"] == "no-store"


@pytest.mark.parametrize(
    ("headers", "expected_status"),
    [
        ({"Origin": "http://localhost", "Sec-Fetch-Site": "same-origin"}, 200),
        ({"Origin": "http://localhost:9"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
    ],
)
def test_cross_origin_post_is_refused(service, headers, expected_status):
    assert log_in(service).post("/name", headers=headers).status_code == expected_status


def test_failed_logins_are_limited_for_each_address(service):
    assert [post_login(service, password="x").status_code for _ in range(11)] == [401] * 10 + [429]
    assert post_login(service).status_code == 429
    assert post_login(service, environ_base={"REMOTE_ADDR": "127.0.0.2"}).status_code == 303


def test_new_password_and_logout_end_a_session(service):
    first_client = log_in(service, "Zoë")
    assert first_client.get("/name").text == "Zoë"
    second_client = log_in(service, "Zoë")
    assert first_client.get("/name").status_code == 401
    second_client.post("/logout")
    assert second_client.get("/name").status_code == 401


def test_login_command_adds_lists_and_removes(service, cli):
    password = cli("login", service.directory, "analyst").stdout
    client = service.app.test_client()
    client.post("/login", data={"name": "analyst", "password": password})
    assert client.get("/name").text == "analyst"
    assert cli("login", service.directory).stdout == "admin\nanalyst\n"
    cli("login", service.directory, "analyst", "--remove")
    assert client.get("/name").status_code == 401


def test_removed_first_login_does_not_return(tmp_path):
    logins = Logins(tmp_path)
    logins.create_first_login()
    logins.remove_login("admin")
    logins.create_first_login()
    assert logins.read_hashes() == {}
    assert not (tmp_path / "admin.password").exists()
