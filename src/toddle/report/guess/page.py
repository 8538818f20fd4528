"""The page of a guess run: the verdict, then the evidence."""

from importlib.util import find_spec

import numpy as np
from loky import ProcessPoolExecutor

from toddle.analysis import clusters
from toddle.analysis.guessing import findings_at, network_label
from toddle.analysis.records import Baselines, GuessFindings
from toddle.analysis.scores import reaches
from toddle.analysis.survey import Shown, Survey, survey
from toddle.analysis.wording import counted, exactly, number, percent, with_interval
from toddle.core.arrays import Floats
from toddle.core.errors import install_hint
from toddle.core.metric import Metric
from toddle.core.validation import parse
from toddle.experiments.options import GuessOptions, TimedGuessOptions
from toddle.policy.priors import Guesses
from toddle.report.champion import champion_fact, champion_section
from toddle.report.command import command_line
from toddle.report.guess import plots
from toddle.report.page import Fact, Later, Note, Page, Part, Section, Table
from toddle.report.subject import Subject

_CLUSTERS_TITLE = "The networks that solve it"
_MOST_GENES = 10_000


def page(subject: Subject) -> Page:
    store = subject.store
    stored = store.record.options | {"threshold": subject.threshold}
    options, summary = parse(TimedGuessOptions, stored, "run.json"), findings_at(store, subject.threshold)
    with np.errstate(over="ignore", invalid="ignore"):
        seen = survey(store, summary["samples"])
    champion = summary.get("champion")
    sections = [Section("", [_setting(subject, options, summary), _failures(summary)])]
    if len(seen.shown.samples):
        guesses = _guesses(subject, options)
        # Clustering is begun first, since it may go on beside the drawing.
        kinds = cluster_sections(seen.shown, guesses, subject.threshold, aside=subject.film) if guesses else []
        ranked = plots.ranked(seen.shown, options.episodes, subject.threshold, subject.metric)
        histogram = plots.histogram(store, seen, subject.threshold, subject.metric)
        sections += [
            Section("What random networks score", [ranked, histogram]),
            _effort(seen, summary, subject.metric),
            champion_section(subject, champion),
            _causes(seen.shown, guesses, options.episodes, summary, subject.metric),
            *kinds,
        ]
    else:
        sections.append(champion_section(subject, champion))
    return Page(
        f"Random weight guessing on {store.record.task.label if store.record.task else options.task}",
        summary["verdict"],
        [*_solving_facts(summary), champion_fact(champion), *_baseline_facts(summary)],
        sections,
        command_line("guess", TimedGuessOptions, stored | {"seconds": None} if store.record.finished else stored),
    )


def _solving_facts(summary: GuessFindings) -> list[Fact]:
    solved, needed, confirmed = summary["solved"], summary["guesses_needed"], summary["confirmed"]
    threshold = summary["threshold"]
    if solved is None or needed is None or threshold is None:
        return [Fact("Mean score", number(summary["mean"]), f"of {counted(summary['samples'], 'network')}")]
    share, effort = f"Networks that reach {exactly(threshold)}", "Guesses to find one"
    if not solved["count"]:
        return [
            Fact(share, "none", f"at most {percent(solved['high'])}"),
            Fact(effort, f"{needed['low']:,} or more", "for a 95% chance"),
        ]
    facts = [
        Fact(share, percent(solved["fraction"]), f"{percent(solved['low'])} to {percent(solved['high'])}"),
        Fact(effort, f"{needed['estimate']:,}", f"{needed['low']:,} to {needed['high']:,}, for a 95% chance"),
    ]
    if confirmed:
        detail = f"{percent(confirmed['low'])} to {percent(confirmed['high'])}, of {confirmed['retried']:,} retried"
        facts.append(Fact("Fresh episodes confirm", percent(confirmed["fraction"]), detail))
    return facts


def _baseline_facts(summary: GuessFindings) -> list[Fact]:
    if (baselines := summary["baselines"]) is None:
        return []
    random, constant = number(baselines["random"]["score"]), number(baselines["constant"]["score"])
    return [Fact("Random actions score", random, f"the best constant action scores {constant}")]


def _setting(subject: Subject, options: GuessOptions, summary: GuessFindings) -> str:
    networks = counted(summary["samples"], f"{network_label(subject.store)} network")
    scale = f" scaled by {exactly(options.prior_scale)}" if options.prior_scale != 1 else ""
    limit = f" of at most {counted(options.max_steps, 'step')}" if options.max_steps else ""
    measure = f"of {subject.metric.name}" if subject.metric else "return"
    return (
        f"{networks} {'with' if options.bias else 'without'} biases, drawn from the {options.prior} prior{scale}, "
        f"played {counted(options.episodes, 'episode')}{limit} each"
        f"{' on standardised observations' if options.scale_observations else ''}. "
        f"A network's score is its mean {measure}. Ranges are 95% intervals."
    )


def _failures(summary: GuessFindings) -> Note | None:
    failures = summary["failures"]
    if not failures["episodes"]:
        return None
    return Note(
        f"{counted(failures['episodes'], 'episode')} of {counted(failures['networks'], 'network')} failed: a state, "
        "output or return was not finite. Such networks count as guesses that did not solve the task, "
        "and are left out of the figures."
    )


def _effort(seen: Survey, summary: GuessFindings, metric: Metric | None) -> Section:
    solved, baselines = summary["solved"], summary["baselines"]
    parts: list[Part | None] = [
        plots.best_of_n(seen.curve, summary),
        plots.chance_to_solve(solved, summary["confirmed"]) if solved else None,
        plots.by_sample(seen, summary["samples"], summary["threshold"], metric),
        _baselines(baselines) if baselines else None,
    ]
    return Section("What more guesses buy", parts)


def _baselines(baselines: Baselines) -> Table:
    actions = np.array(baselines["constant"]["action"], float).ravel()
    action = ", ".join(map(number, actions[:8]))
    more = ", …" if len(actions) > 8 else ""
    named = {
        "Uniformly random actions": baselines["random"],
        f"The best constant action tried ({action}{more})": baselines["constant"],
    }
    rows = [
        (
            name,
            with_interval(score["score"], score["low"], score["high"]),
            f"{score['episodes']:,}" + (f", of which {score['failures']:,} failed" if score["failures"] else ""),
        )
        for name, score in named.items()
    ]
    return Table(("Baseline", "Score", "Episodes"), rows)


def _guesses(subject: Subject, options: GuessOptions) -> Guesses | None:
    if not (policy := subject.store.policy):
        return None
    return Guesses(policy.architecture, options.prior, options.prior_scale, subject.seed, range(options.samples))


def _causes(
    shown: Shown, guesses: Guesses | None, episodes: int, summary: GuessFindings, metric: Metric | None
) -> Section:
    variance, is_rate = None, "count" in summary.get("champion", ())  # A rate's spread follows from its mean.
    if split := summary["variance"]:
        variance = (
            f"Of the variance in returns, {percent(split['network'])} comes from the network, "
            f"and {percent(split['start'])} from the initial state and other chance within an episode."
        )
    rows = [
        ("Policy information capacity (PIC)", number(summary["pic"], 3), number(summary["pic_shuffled"], 3)),
        ("Policy-optimal information capacity (POIC)", number(summary["poic"], 3), number(summary["poic_shuffled"], 3)),
    ]
    used, tried = summary["information_samples"], summary["samples"]
    some = f" They are computed from the first {used:,} networks that never failed." if used < tried else ""
    return Section(
        "What decides a return",
        [
            f"Here an episode's return means its {metric.name}." if metric else None,
            variance,
            plots.spread(shown, metric) if episodes > 1 and not is_rate else None,
            plots.weights(shown, guesses, metric) if guesses else None,
            Table(("In nats", "Measured", "With the returns shuffled"), rows),
            "PIC and POIC (Furuta et al. 2021) measure what the weights tell of the return. With few episodes both "
            f"are too high: the shuffled column is what chance alone gives. Neither enters the verdict.{some}",
        ],
    )


def cluster_sections(shown: Shown, guesses: Guesses, threshold: float | None, aside: bool = False) -> list[Section]:
    """Return the section on clusters, if enough networks solve the task.

    Loading scikit-learn takes as long as drawing a whole page. With `aside`, another process does that meanwhile.
    """
    if threshold is None:
        return []
    solvers = shown.samples[reaches(shown.scores, threshold)][: clusters.MOST_NETWORKS]
    if len(solvers) < clusters.FEWEST_NETWORKS or guesses.architecture.size > _MOST_GENES:
        return []
    if find_spec("sklearn") is None:
        return [
            Section(_CLUSTERS_TITLE, [f'The "cluster" extra can sort them into clusters. {install_hint("cluster")}'])
        ]
    genomes = guesses.draw(solvers)
    if not aside:
        return [Section(_CLUSTERS_TITLE, _cluster_parts(clusters.cluster(genomes, guesses.seed), genomes, guesses))]
    process = ProcessPoolExecutor(1)
    job = process.submit(clusters.cluster, genomes, guesses.seed)
    process.shutdown(wait=False)
    return [Section(_CLUSTERS_TITLE, Later(lambda: _cluster_parts(job.result(), genomes, guesses)))]


def _cluster_parts(found: clusters.Clusters, genomes: Floats, guesses: Guesses) -> list[Part]:
    solvers, count, silhouette = f"{len(genomes)} solvers", found.labels.max() + 1, number(found.silhouette, 2)
    if found.silhouette >= clusters.CLEAR_SILHOUETTE:
        finding = f"By their weights, {solvers} fall into {count} clusters, with a silhouette of {silhouette}."
    else:
        finding = f"The weights of {solvers} form no clear clusters: the best split, into {count}, "
        finding += f"has a silhouette of only {silhouette}."
    if guesses.architecture.hidden:
        finding += " Hidden units can swap places and signs, so distant weights may still be one behaviour."
    return [finding, plots.cluster_plane(found), plots.cluster_centres(found, genomes)]
