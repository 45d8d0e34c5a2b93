from tests.history.logs import analyze

__all__ = ["analyze"]
