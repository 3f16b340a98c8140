"""From text to terms, and from columns to design matrices."""
