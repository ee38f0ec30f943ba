import pytest

import host

if host.IS_DESKTOP:
    import desktop as application
else:
    from adapter import application

application.install()


@pytest.fixture
def app(tmp_path):
    app = application.Application(tmp_path)
    yield app
    assert app.close() == []


@pytest.fixture
def logic(app):
    from scenes import module

    logic = module.MRFRegistrationLogic()
    yield logic
    logic.worker.close()


@pytest.fixture
def user(app):
    from scenes import User

    user = User(app)
    yield user
    user.leave()
