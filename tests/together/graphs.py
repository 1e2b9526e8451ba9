"""Short forms for RDF in the namespace `urn:x:`."""

PREFIXES = "PREFIX : <urn:x:> PREFIX rdfs: <http://www.w3.org/2000/01/rdf-schema#> "


def write(space, type, turtle, **options):
    return space.write(type, PREFIXES + turtle, format="turtle", **options)


def numbers(space, pattern, **options):
    """Every value of ?n, sorted."""
    results = space.query(f"{PREFIXES} SELECT ?n {{ {pattern} }}", **options)
    return sorted(int(row["n"]["value"]) for row in results["results"]["bindings"])
