"""A hook and operators for a team's own DAGs. They speak REST, so they work in any Airflow with the client.

Airflow imports this file while it is itself being imported, so it may import nothing of Airflow's.
"""

from typing import Any


def get_provider_info() -> dict[str, Any]:
    form = {
        "hidden-fields": ["schema", "port", "extra"],
        "relabeling": {"host": "Base URL", "password": "Password or token"},
        "placeholders": {
            "host": "https://airflow.example.com",
            "login": "A user of that Airflow. Leave it empty to give a token.",
        },
    }
    return {
        "package-name": "airflow-tryout",
        "name": "Tryout",
        "description": "Quantize, serve, evaluate and promote language models.",
        "connection-types": [
            {
                "connection-type": "tryout",
                "hook-class-name": "tryout.provider.hooks.TryoutHook",
                "hook-name": "Tryout",
                "ui-field-behaviour": form,
            }
        ],
        "extra-links": ["tryout.provider.operators.SubmissionPageLink"],
    }
