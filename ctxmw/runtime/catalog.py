"""What is published about a model: its input limit, its prices and its provider's habits."""

from ctxmw.engine.model import ModelFacts


def facts(model_id: str, *, provider: str = "", base_url: str = "") -> ModelFacts:
    """Look a model up. An unknown one gets the defaults."""
    from genai_prices import Usage, calc_price

    try:
        return ModelFacts(limit=calc_price(Usage(), model_id).model.context_window)
    except LookupError:
        return ModelFacts()
