"""Tasks as Gymnasium vector environments, which any learner can step."""
