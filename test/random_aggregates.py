"""Random grouping sets, and calls of aggregates that have several arguments or sort their rows."""

from random import Random

from random_expressions import Expression, Expressions, choose

FRACTION = "[0|0.25|0.5|0.5|0.999|1]"
REGRESSIONS = "[covar_pop|covar_samp|regr_avgx|regr_sxx|regr_sxy|regr_syy|regr_count]"


def grouping_sets(rng: Random, count: int) -> str:
    """A GROUP BY list that has each of the first outputs in some set."""
    keys = [str(n + 1) for n in range(count)]
    rng.shuffle(keys)
    cut = rng.randrange(count)
    plain, rest = keys[:cut], ", ".join(keys[cut:])
    subsets = [f"({', '.join(rng.sample(keys, rng.randint(0, min(count, 1))))})" for _ in range(2)]
    forms = [f"ROLLUP ({rest})", f"GROUPING SETS ({rest}, {', '.join(subsets)})"]
    if count - cut < 4:
        forms.append(f"CUBE ({rest})")
    return choose(rng, "[|||DISTINCT ]") + ", ".join([*plain, rng.choice(forms)])


def exact(make: Expressions, families: list[str]) -> Expression:
    """An argument whose equal values all look the same, so that their order can't show."""
    for _ in range(5):
        columns = [each for each in make.columns if each.family in families and not each.loose]
        if columns and make.rng.random() < 0.7:
            return make.rng.choice(columns)
        if not (argument := make.expression(make.rng.choice(families), 1)).loose:
            return argument
    return Expression("7", "int")


def general_call(make: Expressions) -> Expression:
    rng = make.rng
    where = f" FILTER (WHERE {make.expression('bool', 1).sql})" if rng.random() < 0.2 else ""
    direction = choose(rng, "[| DESC][|| NULLS FIRST| NULLS LAST]")
    x = exact(make, ["int", "int", "numeric", "text", "icu", "date", "timestamp", "uuid", "bool"])
    integer = exact(make, ["int"]).sql
    within = f"WITHIN GROUP (ORDER BY {x.sql}{direction}){where}"
    distinct = choose(rng, "[|DISTINCT ]")
    small = f"({integer} % 100)"
    form = rng.choice(["rank", "rank", "fractions", "collect", "collect", "pair", "bits"])
    if form == "rank":
        function = choose(rng, f"[percentile_disc({choose(rng, FRACTION)})|mode()]")
        return Expression(f"{function} {within}", x.family)
    if form == "fractions":
        fractions = f"ARRAY[{choose(rng, FRACTION)}, NULL, {choose(rng, FRACTION)}]"
        calls = [
            f"percentile_disc({fractions}) {within}",
            f"percentile_cont({fractions}) WITHIN GROUP (ORDER BY {integer}{direction}){where}",
            f"cume_dist(3) WITHIN GROUP (ORDER BY {integer}{direction}){where}",
        ]
        return Expression(f"({rng.choice(calls)})::text", "text")
    if form == "collect":
        text = f"({x.sql})::text"
        calls = [
            f"array_agg({distinct}{x.sql} ORDER BY {x.sql}{direction})",
            f"jsonb_agg({distinct}{x.sql} ORDER BY {x.sql}{direction})",
            f"string_agg({distinct}{text}, ', ' ORDER BY {text}{direction})",
            f"string_agg({text}, {integer}::text ORDER BY {integer}::int8{direction}, {x.sql})",
        ]
        return Expression(f"md5(({rng.choice(calls)}{where})::text)", "text")
    if form == "pair":
        other = f"({exact(make, ['int']).sql} % 7)"
        sql = f"{choose(rng, REGRESSIONS)}({small}, {other}){where}::float8"
        return Expression(sql, "float", loose=True, rounded=True)
    return Expression(f"{choose(rng, '[bit_and|bit_or|bit_xor]')}({integer}){where}", "int")
