"""The data-centre service: rounds, fleet, store, API and dashboard."""
