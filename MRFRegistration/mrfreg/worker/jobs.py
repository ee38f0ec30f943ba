"""Which function answers which request."""

from mrfreg.registration.stage_cache import StageCache
from mrfreg.runtime.progress import Listener, Progress
from mrfreg.worker import export_job, group_jobs, pair_jobs, protocol


def run_job(request: object, listener: Listener, cache: StageCache) -> object:
    match request:
        case protocol.Register():
            return pair_jobs.register(request, listener, cache)
        case protocol.MakeOutputs():
            return pair_jobs.make_outputs(request, cache)
        case protocol.Evaluate():
            return pair_jobs.evaluate(request, listener, cache)
        case protocol.Export():
            return export_job.export(request, listener, cache)
        case protocol.DrawView():
            return pair_jobs.draw_view(request, cache)
        case protocol.ApplyTransform():
            return pair_jobs.apply_transform(request, cache)
        case protocol.Congeal():
            return group_jobs.congeal(request, Progress(listener))
        case protocol.JoinGroup():
            return group_jobs.join(request, Progress(listener))
        case protocol.BuildAtlas():
            return group_jobs.build_atlas(request, Progress(listener))
        case protocol.Segment():
            return group_jobs.segment(request, Progress(listener))
        case protocol.Stitch():
            return group_jobs.stitch(request, Progress(listener))
        case protocol.RegisterSequence():
            return group_jobs.register_sequence(request, Progress(listener))
        case protocol.RunBatch():
            return group_jobs.run_batch(request, Progress(listener))
        case protocol.WarmUp():
            pair_jobs.warm_up(listener)
        case protocol.LearnPrior():
            pair_jobs.learn_prior(request)
        case _:
            raise TypeError(f"There is no job for {type(request).__name__}.")
    return None
