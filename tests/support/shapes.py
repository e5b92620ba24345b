import beartype

_check = beartype.beartype(conf=beartype.BeartypeConf(is_pep484_tower=True))


def checked(function):
    """Constructors are spared, as JAX builds its trees with placeholders for leaves."""
    return function if function.__name__ == "__init__" else _check(function)
