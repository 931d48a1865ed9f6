// Undo stack for answers and skipped clips.

const MAX_UNDO_DEPTH = 20;

const formatQuestionKey = ({ step, kind }) => `${step}/${kind}`;

export class EditHistory {
  #stack = [];

  constructor(outbox) {
    this.outbox = outbox;
  }

  get canUndo() {
    return this.#stack.length > 0;
  }

  /** `target` is the `{ step, kind }` that is answered. `undoLastEdit` returns `viewState` for this edit. */
  recordAnswer(task, target, answer, viewState) {
    const key = formatQuestionKey(target);
    const remainingQuestions = task.questions.filter((question) => formatQuestionKey(question) !== key);
    const quotaChange = task.questions.length - remainingQuestions.length;
    const previousAnswer = task.answers[key];
    this.#setAnswer(task, key, answer, quotaChange);
    this.#pushEdit({ task, viewState, key, previousAnswer, quotaChange });
    task.questions = remainingQuestions;
  }

  recordSkip(task, viewState) {
    this.#pushEdit({ task, viewState });
  }

  /** Restores the previous answer, if there was one, and the clip's pending questions. */
  undoLastEdit() {
    const { task, viewState, questions, key, previousAnswer, quotaChange } = this.#stack.pop();
    if (key) this.#setAnswer(task, key, previousAnswer, -quotaChange);
    task.questions = questions;
    return { task, viewState };
  }

  clear() {
    this.#stack = [];
  }

  #pushEdit(edit) {
    this.#stack = [...this.#stack, { ...edit, questions: edit.task.questions }].slice(-MAX_UNDO_DEPTH);
  }

  #setAnswer(task, key, answer, quotaChange) {
    this.outbox.enqueueRequest(answer ? "PUT" : "DELETE", `clips/${task.clip}/steps/${key}`, answer, quotaChange);
    task.answers[key] = answer;
  }
}
