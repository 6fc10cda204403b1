from tests.conformance.conftest import model, provider

__all__ = ["model", "provider"]
