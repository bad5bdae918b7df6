#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "cli/hints.h"
#include "cli/terminal.h"
#include "python/binding/commands.h"

// python/togguf/_core.pyi describes it.
NB_MODULE(_core, core) {
  namespace nb = nanobind;
  using togguf::python::Event;
  using togguf::python::Task;

  // A task may still be waited for by a daemon thread when the interpreter ends.
  nb::set_leak_warnings(false);
  core.def("version", &togguf::version);
  core.def("with_hint",
           [](const std::string& code, const std::string& text) { return togguf::cli::with_hint(code, text); });

  nb::class_<Event>(core, "Event")
      .def_ro("kind", &Event::kind)
      .def_ro("code", &Event::code)
      .def_ro("done", &Event::done)
      .def_ro("total", &Event::total)
      // A message may quote a file's bytes, and a traceback ends up on a terminal.
      .def_prop_ro("text", [](const Event& event) {
        return event.kind == "result" ? event.text : togguf::cli::printable(event.text);
      });

  nb::class_<Task>(core, "Task")
      .def("__init__",
           [](Task* task, const std::string& command, const std::vector<nb::bytes>& words) {
             std::vector<std::string> texts;
             texts.reserve(words.size());
             for (const nb::bytes& word : words) texts.emplace_back(word.c_str(), word.size());
             new (task) Task(togguf::python::command_work(command, std::move(texts)));
           })
      .def("fileno", &Task::descriptor)
      .def("take_event", &Task::take_event)
      .def("resume", &Task::resume)
      .def("stop", &Task::stop)
      .def("ending", &Task::ending);
}
