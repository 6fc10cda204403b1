from ctxmw.runtime.models import catalog

_LOOK_UP = catalog.facts


def take_fake_for(url, monkeypatch):
    """Make ctxmw look every model up as if it were served at `url`.

    A client itself is never given a real provider's address, since a framework may ignore its mock transport.
    """
    monkeypatch.setattr(catalog, "facts", lambda model, **hints: _LOOK_UP(model, **hints | {"base_url": url}))
