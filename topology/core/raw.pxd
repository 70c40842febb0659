# The C versions of raw.py's functions. Numbers are little-endian, as on every machine that Ray
# runs on.
from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_Resize
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize, PyBytes_GET_SIZE
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF, Py_XDECREF
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM
from libc.math cimport floor, llrint
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memchr, memcmp, memcpy

cdef extern from "Python.h":
    ctypedef struct PyTypeObject:
        PyTypeObject *tp_base
        Py_ssize_t tp_basicsize
    PyTypeObject *Py_TYPE(object)
    Py_ssize_t Py_REFCNT(object)
    Py_ssize_t Py_SIZE(object)
    PyObject *PySequence_Fast_GET_ITEM(object, Py_ssize_t)
    object PyUnicode_New(Py_ssize_t, Py_UCS4)
    void *PyUnicode_DATA(object)
    bint PyUnicode_IS_ASCII(object)
    bint PyUnicode_IS_COMPACT_ASCII(object)
    Py_ssize_t PyUnicode_GET_LENGTH(object)
    PyObject *PyList_GET_ITEM(object, Py_ssize_t)
    uint32_t PyUnicode_READ_CHAR(object, Py_ssize_t)
    unsigned long PyThread_get_thread_ident()
    void PyObject_GC_UnTrack(void *)

cdef inline void _copy(char *target, const char *source, Py_ssize_t size) noexcept:
    # Most values are a few bytes long, and for those a call of memcpy costs more than the copy.
    if size > 16:
        memcpy(target, source, size)
    elif size >= 8:
        memcpy(target, source, 8)
        memcpy(target + size - 8, source + size - 8, 8)
    elif size >= 4:
        memcpy(target, source, 4)
        memcpy(target + size - 4, source + size - 4, 4)
    elif size > 0:
        target[0] = source[0]
        target[size >> 1] = source[size >> 1]
        target[size - 1] = source[size - 1]

cdef inline bint compiled() noexcept:
    return True

cdef inline uint64_t thread_id() noexcept:
    return PyThread_get_thread_ident()

cdef inline int64_t nearest(double value) noexcept:
    return llrint(value)

cdef inline bint is_whole(double value) noexcept:
    return floor(value) == value

cdef extern from "datetime.h":
    ctypedef struct PyDateTime_CAPI:
        PyTypeObject *DateTimeType
        PyObject *TimeZone_UTC
        object (*DateTime_FromDateAndTime)(int, int, int, int, int, int, int, object, PyTypeObject *)
    PyDateTime_CAPI *PyDateTimeAPI
    void import_datetime "PyDateTime_IMPORT; (void)"(int)
    PyObject *PyDateTime_DATE_GET_TZINFO(object)
    int PyDateTime_GET_YEAR(object)
    int PyDateTime_GET_MONTH(object)
    int PyDateTime_GET_DAY(object)
    int PyDateTime_DATE_GET_HOUR(object)
    int PyDateTime_DATE_GET_MINUTE(object)
    int PyDateTime_DATE_GET_SECOND(object)
    int PyDateTime_DATE_GET_MICROSECOND(object)
    int PyDateTime_DATE_GET_FOLD(object)

cdef inline int time_kind(object value) noexcept:
    if PyDateTimeAPI == NULL:
        import_datetime(0)
    if Py_TYPE(value) != PyDateTimeAPI.DateTimeType or PyDateTime_DATE_GET_FOLD(value):
        return 0
    cdef PyObject *zone = PyDateTime_DATE_GET_TZINFO(value)
    return 1 if zone == <PyObject *>None else 2 if zone == PyDateTimeAPI.TimeZone_UTC else 0

cdef inline bint is_never_nan(object value) noexcept:
    return type(value) is str or type(value) is int or value is None or time_kind(value) != 0

# Both conversions count days from 1 March of the year 0, so that a leap day is the last day of its
# year and no count is negative. The epoch is day 719,468, and five months make 153 days.

cdef inline int64_t days_of(int year, int month, int day) noexcept:
    year -= month < 3
    cdef int64_t days = year * 365 + year // 4 - year // 100 + year // 400 - 719468
    return days + (153 * ((month + 9) % 12) + 2) // 5 + day - 1

cdef inline int64_t time_micros(object value) noexcept:
    cdef int64_t days = days_of(
        PyDateTime_GET_YEAR(value), PyDateTime_GET_MONTH(value), PyDateTime_GET_DAY(value)
    )
    cdef int64_t minutes = (days * 24 + PyDateTime_DATE_GET_HOUR(value)) * 60
    minutes += PyDateTime_DATE_GET_MINUTE(value)
    cdef int64_t seconds = minutes * 60 + PyDateTime_DATE_GET_SECOND(value)
    return seconds * 1000000 + PyDateTime_DATE_GET_MICROSECOND(value)

cdef inline object new_time(int64_t micros, int kind):
    if PyDateTimeAPI == NULL:
        import_datetime(0)
    cdef uint64_t since = <uint64_t>micros + <uint64_t>719468 * 86400 * 1000000
    cdef uint64_t seconds = since // 1000000
    cdef uint32_t second = seconds % 86400, days = seconds // 86400
    cdef uint32_t century = (4 * days + 3) // 146097
    days -= 146097 * century // 4
    cdef uint32_t year = (4 * days + 3) // 1461
    days -= 1461 * year // 4
    cdef uint32_t month = (5 * days + 2) // 153
    return PyDateTimeAPI.DateTime_FromDateAndTime(
        100 * century + year + (month > 9), (month + 2) % 12 + 1, days - (153 * month + 2) // 5 + 1,
        second // 3600, second // 60 % 60, second % 60, since % 1000000,
        <object>PyDateTimeAPI.TimeZone_UTC if kind == 2 else None, PyDateTimeAPI.DateTimeType,
    )

cdef inline uint64_t wrap(uint64_t value) noexcept:
    return value

cdef inline bint fits_i64(object value) except -1:
    cdef int overflow = 0
    PyLong_AsLongLongAndOverflow(value, &overflow)
    return overflow == 0

cdef inline void put_u8(bytearray data, Py_ssize_t at, uint8_t value) noexcept:
    PyByteArray_AS_STRING(data)[at] = <char>value

cdef inline void put_u32(bytearray data, Py_ssize_t at, uint32_t value) noexcept:
    memcpy(PyByteArray_AS_STRING(data) + at, &value, 4)

cdef inline void put_u64(bytearray data, Py_ssize_t at, uint64_t value) noexcept:
    memcpy(PyByteArray_AS_STRING(data) + at, &value, 8)

cdef inline void or_u64(bytearray data, Py_ssize_t at, uint64_t bits) noexcept:
    cdef uint64_t value = 0
    memcpy(&value, PyByteArray_AS_STRING(data) + at, 8)
    put_u64(data, at, value | bits)

cdef inline void put_i64(bytearray data, Py_ssize_t at, int64_t value) noexcept:
    memcpy(PyByteArray_AS_STRING(data) + at, &value, 8)

cdef inline void put_f64(bytearray data, Py_ssize_t at, double value) noexcept:
    memcpy(PyByteArray_AS_STRING(data) + at, &value, 8)

cdef inline void put_bytes(bytearray data, Py_ssize_t at, bytes value) noexcept:
    _copy(PyByteArray_AS_STRING(data) + at, PyBytes_AS_STRING(value), PyBytes_GET_SIZE(value))

cdef inline void put_ascii(bytearray data, Py_ssize_t at, str value) noexcept:
    _copy(PyByteArray_AS_STRING(data) + at, <char *>PyUnicode_DATA(value), len(value))

cdef inline void put_slice(
    bytearray data, Py_ssize_t at, bytes source, Py_ssize_t start, Py_ssize_t size
) noexcept:
    _copy(PyByteArray_AS_STRING(data) + at, PyBytes_AS_STRING(source) + start, size)

cdef inline void put_prefix(
    bytearray data, Py_ssize_t at, bytearray source, Py_ssize_t size
) noexcept:
    _copy(PyByteArray_AS_STRING(data) + at, PyByteArray_AS_STRING(source), size)

cdef inline bytes prefix(bytearray data, Py_ssize_t size):
    return PyBytes_FromStringAndSize(PyByteArray_AS_STRING(data), size)

cdef inline int resize(bytearray data, Py_ssize_t size) except -1:
    return PyByteArray_Resize(data, size)

cdef inline uint8_t get_u8(bytes data, Py_ssize_t at) noexcept:
    return <uint8_t>PyBytes_AS_STRING(data)[at]

cdef inline uint32_t get_u32(bytes data, Py_ssize_t at) noexcept:
    cdef uint32_t value = 0
    memcpy(&value, PyBytes_AS_STRING(data) + at, 4)
    return value

cdef inline uint64_t get_u64(bytes data, Py_ssize_t at) noexcept:
    cdef uint64_t value = 0
    memcpy(&value, PyBytes_AS_STRING(data) + at, 8)
    return value

cdef inline int64_t get_i64(bytes data, Py_ssize_t at) noexcept:
    return <int64_t>get_u64(data, at)

cdef inline int64_t peek_i64(bytearray data, Py_ssize_t at) noexcept:
    cdef int64_t value = 0
    memcpy(&value, PyByteArray_AS_STRING(data) + at, 8)
    return value

cdef inline double get_f64(bytes data, Py_ssize_t at) noexcept:
    cdef double value = 0
    memcpy(&value, PyBytes_AS_STRING(data) + at, 8)
    return value

cdef inline Py_ssize_t find(bytes data, int byte, Py_ssize_t start) noexcept:
    cdef char *begin = PyBytes_AS_STRING(data)
    cdef char *found = <char *>memchr(begin + start, byte, PyBytes_GET_SIZE(data) - start)
    return -1 if found == NULL else found - begin

cdef inline bint has_at(bytes data, Py_ssize_t at, bytes part) noexcept:
    cdef Py_ssize_t size = PyBytes_GET_SIZE(part)
    if size > PyBytes_GET_SIZE(data) - at:
        return False
    return are_equal(data, at, part, 0, size)

cdef inline bint are_equal(
    bytes data, Py_ssize_t at, bytes other, Py_ssize_t other_at, Py_ssize_t size
) noexcept:
    return memcmp(PyBytes_AS_STRING(data) + at, PyBytes_AS_STRING(other) + other_at, size) == 0

cdef extern from *:
    """
    /* Returns the place of the first quote, backslash or control character in 16 bytes, or 16.
       A byte above `most` counts too. The compiler turns its vector types into SSE or NEON. */
    static inline int rainband_special(const char *text, unsigned char most) {
        unsigned char __attribute__((vector_size(16))) bytes;
        unsigned long long halves[2];
        memcpy(&bytes, text, 16);
        bytes = (__typeof__(bytes))((bytes < 32) | (bytes > most) | (bytes == 34) | (bytes == 92));
        memcpy(halves, &bytes, 16);
        if (!(halves[0] | halves[1])) return 16;
        return halves[0] ? __builtin_ctzll(halves[0]) >> 3 : 8 + (__builtin_ctzll(halves[1]) >> 3);
    }

    /* A byte is a digit if its high half is 3, and stays so when 6 is added to the byte. */
    static inline int rainband_digits(unsigned long long word) {
        word ^= 0x3030303030303030ULL;
        word = (word | (word + 0x0606060606060606ULL)) & 0xF0F0F0F0F0F0F0F0ULL;
        return word ? __builtin_ctzll(word) >> 3 : 8;
    }

    /* Joins neighbouring digits, then pairs of those, and then fours. */
    static inline unsigned long long rainband_with_digits(
        unsigned long long number, unsigned long long word, int count
    ) {
        static const unsigned tens[] = {
            1, 10, 100, 1000, 10000, 100000, 1000000, 10000000, 100000000
        };
        word = (word & 0x0F0F0F0F0F0F0F0FULL) << (64 - 8 * count);
        word = (word * 10 + (word >> 8)) & 0x00FF00FF00FF00FFULL;
        word = (word * 100 + (word >> 16)) & 0x0000FFFF0000FFFFULL;
        return number * tens[count] + ((word * 10000 + (word >> 32)) & 0xFFFFFFFFULL);
    }
    """
    int rainband_special(const char *, unsigned char) noexcept
    int rainband_digits(uint64_t) noexcept
    uint64_t rainband_with_digits(uint64_t, uint64_t, int) noexcept

cdef inline int count_digits(bytes data, Py_ssize_t at) noexcept:
    return rainband_digits(get_u64(data, at)) if at + 8 <= PyBytes_GET_SIZE(data) else 0

cdef inline uint64_t with_digits(uint64_t number, bytes data, Py_ssize_t at, int count) noexcept:
    return rainband_with_digits(number, get_u64(data, at), count)

cdef inline Py_ssize_t find_special(bytes data, Py_ssize_t at, bint is_ascii) noexcept:
    cdef int found = 16
    cdef uint8_t most = 127 if is_ascii else 255
    while found == 16 and at + 16 <= PyBytes_GET_SIZE(data):
        found = rainband_special(PyBytes_AS_STRING(data) + at, most)
        at += found
    while found == 16 and 32 <= get_u8(data, at) <= most and get_u8(data, at) not in (34, 92):
        at += 1
    return at

cdef inline bytes get_bytes(bytes data, Py_ssize_t at, Py_ssize_t size):
    return PyBytes_FromStringAndSize(PyBytes_AS_STRING(data) + at, size)

cdef inline object get_ascii(bytes data, Py_ssize_t at, Py_ssize_t size):
    text = PyUnicode_New(size, 127)
    _copy(<char *>PyUnicode_DATA(text), PyBytes_AS_STRING(data) + at, size)
    return text

# Two 64-bit words identify a text of 1 to 15 characters. They are read from the 16 bytes that end
# with the text; the bytes before the text are shifted out, and its length is added. Reading before
# the text is safe, because the object's header is there.

cdef inline uint64_t _low(const char *end, Py_ssize_t size) noexcept:
    cdef uint64_t word = 0
    memcpy(&word, end - 8, 8)
    return word >> (64 - 8 * size if size < 8 else 0)

cdef inline uint64_t _high(const char *end, Py_ssize_t size) noexcept:
    cdef uint64_t word = 0
    memcpy(&word, end - 16, 8)
    return word >> 1 >> (127 - 8 * size if size > 8 else 63) << 8 | size

cdef inline Py_ssize_t _home(uint64_t low, uint64_t high, Py_ssize_t slots) noexcept:
    cdef uint64_t mixed = low ^ high * 0xBF58476D1CE4E5B9ULL
    return ((mixed ^ mixed >> 32) * 0x9E3779B97F4A7C15ULL >> 40) & (slots - 1)

cdef inline object get_recent_ascii(
    bytes data, Py_ssize_t at, Py_ssize_t size, bytearray keys, list recent
):
    if size == 0 or size > 15:
        return get_ascii(data, at, size)
    cdef const char *end = PyBytes_AS_STRING(data) + at + size
    cdef uint64_t low = _low(end, size), high = _high(end, size)
    cdef Py_ssize_t slot = _home(low, high, Py_SIZE(recent))
    cdef uint64_t *kept = <uint64_t *>PyByteArray_AS_STRING(keys) + 2 * slot
    if (kept[0] ^ low) | (kept[1] ^ high):
        recent[slot] = get_ascii(data, at, size)
        kept[0], kept[1] = low, high
    return <object>PyList_GET_ITEM(recent, slot)

cdef inline Py_ssize_t slot_size() noexcept:
    return 24

cdef inline Py_ssize_t seat(str text, bytearray table, Py_ssize_t slots, Py_ssize_t probes) noexcept:
    cdef Py_ssize_t size = PyUnicode_GET_LENGTH(text)
    if size == 0 or size > 15 or not PyUnicode_IS_COMPACT_ASCII(text):
        return -1
    cdef const char *end = <char *>PyUnicode_DATA(text) + size
    cdef uint64_t low = _low(end, size), high = _high(end, size)
    cdef Py_ssize_t slot = _home(low, high, slots)
    cdef uint64_t *kept
    for _ in range(probes):
        kept = <uint64_t *>PyByteArray_AS_STRING(table) + 3 * slot
        if not (kept[0] ^ low) | (kept[1] ^ high):
            return slot
        if not kept[1]:
            kept[0], kept[1] = low, high
            return slot
        slot = (slot + 1) & (slots - 1)
    return -1

cdef inline int64_t count_in(bytearray table, Py_ssize_t slot, int64_t more) noexcept:
    cdef int64_t *count = <int64_t *>PyByteArray_AS_STRING(table) + 3 * slot + 2
    count[0] += more
    return count[0]

cdef inline bint is_ascii(str text) noexcept:
    return PyUnicode_IS_ASCII(text)

cdef inline uint32_t code_point(str text, Py_ssize_t index) noexcept:
    if PyUnicode_IS_ASCII(text):
        return (<char *>PyUnicode_DATA(text))[index]
    return PyUnicode_READ_CHAR(text, index)

cdef inline object item(object values, Py_ssize_t index):
    # Checked, because pickling one value runs user code that could shorten the list.
    if index >= Py_SIZE(values):
        raise IndexError("the values changed while they were being emitted")
    return <object>PySequence_Fast_GET_ITEM(values, index)

cdef inline object get(object mapping, object key):
    return (<dict>mapping).get(key) if type(mapping) is dict else mapping.get(key)

cdef inline object new_row(Py_ssize_t size):
    return PyTuple_New(size)

cdef inline void set_item(object row, Py_ssize_t index, object value) noexcept:
    cdef PyObject *old = PySequence_Fast_GET_ITEM(row, index)
    Py_INCREF(value)
    PyTuple_SET_ITEM(row, index, value)
    Py_XDECREF(old)

cdef inline object untracked(object items):
    if Py_SIZE(items) or type(items) is list:  # the empty tuple may have no header for that
        PyObject_GC_UnTrack(<void *>items)
    return items

cdef inline Py_ssize_t length(object values) noexcept:
    return Py_SIZE(values)

cdef inline void set_slot(object instance, Py_ssize_t index, object value) noexcept:
    # A class's __slots__ follow its base's fields, in the order of their names.
    cdef char *start = <char *><PyObject *>instance + Py_TYPE(instance).tp_base.tp_basicsize
    cdef PyObject **slot = <PyObject **>start + index
    cdef PyObject *old = slot[0]
    Py_INCREF(value)
    slot[0] = <PyObject *>value
    Py_XDECREF(old)

cdef inline object get_slot(object instance, Py_ssize_t index):
    cdef char *start = <char *><PyObject *>instance + Py_TYPE(instance).tp_base.tp_basicsize
    cdef PyObject *value = (<PyObject **>start)[index]
    if value == NULL:
        raise AttributeError("the tuple has lost a field")
    return <object>value

cdef inline bint has_other_owners(object instance, Py_ssize_t owners) noexcept:
    return Py_REFCNT(instance) > owners

cdef inline uint64_t numeric_hash(object value) except? 0:
    return <uint64_t>hash(value)
