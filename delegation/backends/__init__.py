"""How each kind of upstream is spoken to. Plain values go in and come out."""
