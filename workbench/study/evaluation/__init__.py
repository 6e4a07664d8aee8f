"""The Evaluation page's experiments: a paired comparison, false alarms, a blind review and a rollout."""
