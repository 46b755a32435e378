"""Named tasks that users keep, and improve by teaching them right answers."""
