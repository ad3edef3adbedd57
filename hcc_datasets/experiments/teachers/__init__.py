"""Sample traces from a teacher model, and measure how early it states a known answer."""
