from tests.store.conftest import any_store

__all__ = ["any_store"]
