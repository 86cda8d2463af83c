"""Have a model answer a suite of prompts, and score its replies."""
