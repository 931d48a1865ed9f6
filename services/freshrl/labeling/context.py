"""The dependencies of the HTTP routes, for one run."""

from freshrl.contracts.manifest import RunManifest
from freshrl.labeling.answers import AnswerRepository
from freshrl.labeling.clip_content import ClipContent
from freshrl.labeling.group_commit import GroupCommitter
from freshrl.labeling.interactive_actors import InteractiveActorDirectory
from freshrl.labeling.label_browser.search import LabelSearch
from freshrl.labeling.labelers import LabelerRepository
from freshrl.labeling.links import LinkRepository
from freshrl.labeling.moderation import LabelerModeration
from freshrl.labeling.run_monitor import RunMonitor
from freshrl.labeling.signup_links import SignupLinkRepository
from freshrl.labeling.task_queue import TaskQueue
from freshrl.storage.database import Database
from freshrl.storage.object_store import ObjectStore


class LabelingContext:
    def __init__(self, manifest: RunManifest, store: ObjectStore, database: Database) -> None:
        self.manifest, self.store, self.database = manifest, store, database
        self.labeler_repository = LabelerRepository(database, manifest.run)
        self.signup_links = SignupLinkRepository(database, store, manifest.run)
        self.interactive_actors = InteractiveActorDirectory()
        self.links = LinkRepository(database, manifest.run)
        self.task_queue = TaskQueue(database, manifest)
        self.answer_repository = AnswerRepository(database, manifest, store)
        self.group_committer = GroupCommitter(database)
        self.clip_content = ClipContent(store, manifest.env)
        self.label_search = LabelSearch(database, store, manifest.run)
        self.moderation = LabelerModeration(database, manifest.run)
        self.run_monitor = RunMonitor(manifest, store, database)
